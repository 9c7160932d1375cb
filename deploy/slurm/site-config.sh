# shellcheck shell=bash
# Reads and checks the site's config. Like all these scripts, it must run on bash 4.4, which RHEL 8 has.

LIBRARY_KEYS=(priority swap swap_after turn wait pool)
OWN_KEYS=(overbook slurm_bin)

# Keyed by "SECTION/KEY", where a section is "all", "partition NAME" or "qos NAME".
declare -A site=()
# Where each section is first named, as FILE:LINE.
declare -A sections=()
mistakes=()
# The library's settings, each on the line that it has in the site's file.
library_lines=()

trim() {
  local -n text=$1
  text=${text#"${text%%[![:space:]]*}"}
  text=${text%"${text##*[![:space:]]}"}
}

# Sets `current` to the sections that a heading names.
read_heading() {
  local place=$1 heading=$2 kind names name
  current=()
  if [[ $heading =~ ^\[[[:space:]]*([[:alpha:]]+)[[:space:]]+([^]*?[]+)\]$ ]]; then
    kind=${BASH_REMATCH[1],,}
    IFS=$', \t' read -ra names <<<"${BASH_REMATCH[2]}"
    for name in "${names[@]}"; do
      # Slurm keeps the letter case of partitions, and not that of a QOS.
      [[ $kind == partition && -n $name ]] && current+=("partition $name")
      [[ $kind == qos && -n $name ]] && current+=("qos ${name,,}")
    done
  fi
  ((${#current[@]} > 0)) || mistakes+=("$place: cannot read '$heading'; expected [partition NAME] or [qos NAME]")
  for name in "${current[@]}"; do sections[$name]=${sections[$name]-$place}; done
}

read_setting() {
  local place=$1 key=${2%%=*} value=${2#*=} section fault=
  trim key
  trim value
  key=${key,,}
  key=${key//-/_}
  [[ $value != \"*\" && $value != \'*\' ]] || value=${value:1:-1}
  if [[ $key == *' '* || " ${LIBRARY_KEYS[*]} ${OWN_KEYS[*]} " != *" $key "* ]]; then
    fault="'$key' is not a key of this file, which has: ${LIBRARY_KEYS[*]} ${OWN_KEYS[*]}"
  elif [[ -z $value ]]; then
    fault="$key has no value"
  elif [[ $key == overbook && ! $value =~ ^[1-9][0-9]{1,3}%$ ]]; then
    fault="overbook: cannot read '$value'; expected a whole percentage from 10% to 9999%, such as 200%"
  elif [[ $key == slurm_bin && ${current[*]} != all ]]; then
    fault="slurm_bin must come before the first heading"
  elif [[ $key == slurm_bin && ($value != /* || ! -x $value/scontrol) ]]; then
    fault="slurm_bin: there is no scontrol in '$value'; expected the full path of a folder"
  fi
  [[ -z $fault ]] || { mistakes+=("$place: $fault") && return; }
  [[ " ${OWN_KEYS[*]} " == *" $key "* ]] || library_lines[-1]="$key = $value"
  for section in "${current[@]}"; do site[$section/$key]=$value; done
}

read_site_config() {
  local file=$1 line place current=(all)
  if [[ ! -f $file || ! -r $file ]]; then
    mistakes+=("cannot read $file: it is not a readable file")
  elif read -r -d '' <"$file"; then
    # With that delimiter, read succeeds only if it meets a NUL.
    mistakes+=("$file is UTF-16 or no text at all; save it as UTF-8")
  else
    line=${REPLY#$'\xef\xbb\xbf'}
    line=${line//$'\r\n'/$'\n'}
    while IFS= read -r line; do
      library_lines+=("")
      place=$file:${#library_lines[@]}
      line=" $line"
      line=${line%%[[:space:]][#;]*}
      trim line
      case $line in
        '') ;;
        \[*) read_heading "$place" "$line" ;;
        *=*) read_setting "$place" "$line" ;;
        *) mistakes+=("$place: cannot read '$line'; expected key = value") ;;
      esac
    done <<<"${line//$'\r'/$'\n'}"
  fi
  # Slurm gives a prolog no PATH.
  [[ -z ${site[all/slurm_bin]-} ]] || PATH=${site[all/slurm_bin]}:${site[all/slurm_bin]%/bin}/sbin:$PATH
}

# Has the command judge the values, so that they have one grammar. It also finds the library, which goes into `library`.
check_with_hbmshim() {
  local file=$1 command=$2 copy line before=${#mistakes[@]}
  library=
  [[ -x $command ]] || { mistakes+=("there is no $command; run these scripts where they were installed") && return; }
  copy=$(mktemp) || { mistakes+=("cannot make a temporary file to check $file") && return; }
  printf '%s\n' "${library_lines[@]}" >"$copy"
  while IFS= read -r line; do
    case $line in
      "hbmshim: "*": $copy:"*) mistakes+=("$file:${line#*"$copy:"}") ;;
      "hbmshim: warning: "*) ;;
      /*libhbmshim.so) library=$line ;;
      libhbmshim.so) mistakes+=("LD_PRELOAD cannot hold a path with a space, as that of ${command%/bin/*} has") ;;
      *) mistakes+=("${line#hbmshim: error: }") ;;
    esac
  done < <(env -i PATH="$PATH" HBMSHIM_LOG=warn HBMSHIM_CONFIG="$copy" "$command" run -- printenv LD_PRELOAD 2>&1)
  rm -f "$copy"
  [[ -n $library ]] || ((${#mistakes[@]} > before)) || mistakes+=("$command did not name its library")
}

# Prints the value of a key for a partition and a QOS, if it has one.
site_value() {
  local key=$1 partition="partition $2" qos="qos ${3,,}"
  echo "${site[$qos/$key]-${site[$partition/$key]-${site[all/$key]-}}}"
}
