# shellcheck shell=bash
# Builds dependencies into .deps/ from Debian's source packages.

need_source_tools() {
  need_packages command:dpkg-source:dpkg-dev command:m4:m4 command:bzip2:bzip2 command:pkg-config:pkgconf
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "failed: $*"$'\n'"$output"
}

# Takes the package. Leaves its files in sources/, its tree in work/, and its licence in `copyright`. apt gets lists
# of its own, so that the machine's settings stay as they are.
unpack_debian_source() {
  local release
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  mkdir -p sources work/apt/lists/partial
  # shellcheck disable=SC2016 # the dollars are apt's
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
    'Component: main' | grep -F " $release" | sort -u >work/apt/sources.list
  local apt=(env -C sources apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o Dir::Cache="$PWD/work/apt"
    -o Dir::Etc::SourceList="$PWD/work/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists="$PWD/work/apt/lists")
  "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
  "${apt[@]}" source --download-only "$1" || die "could not download Debian's source of $1"
  dpkg-source -q --no-check --no-copy --extract sources/"$1"_*.dsc "work/$1"
  cp "work/$1/debian/copyright" .
}

# need_made NAME/ARCHITECTURE DESCRIPTION FUNCTION RECIPE...
#
# Calls the function in a new folder of .deps/, with the architecture, unless the folder was made from the same files.
need_made() {
  local folder=$DEPS/$1 recipe
  recipe=$(cd "$ROOT" && cat "${@:4}" | sha256sum)
  [[ -r $folder/recipe && $(<"$folder/recipe") == "$recipe" ]] && return
  has_command apt-get || die "$2: that takes apt-get, and there is none here"
  need_source_tools
  say "making .deps/$1: $2"
  rm -rf "$folder"
  mkdir -p "$folder/work"
  pushd "$folder" >/dev/null || exit
  "$3" "${1##*/}"
  rm -rf work
  echo "$recipe" >recipe
  popd >/dev/null || exit
}
