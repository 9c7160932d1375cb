# shellcheck shell=bash
# Makes folders of .deps/, mostly of Debian's packages that are built or unpacked and not installed.

need_source_tools() {
  need_packages command:dpkg-source:dpkg-dev command:m4:m4 command:bzip2:bzip2 command:pkg-config:pkgconf
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "failed: $*"$'\n'"$output"
}

# need_made FOLDER RECIPE DESCRIPTION COMMAND...
#
# Runs the command in a new folder of .deps/, unless the folder was made by the same recipe, which is any text.
need_made() {
  local folder=$DEPS/$1
  [[ -r $folder/recipe && $(<"$folder/recipe") == "$2" ]] && return
  say "making .deps/$1: $3"
  rm -rf "$folder"
  mkdir -p "$folder/work"
  pushd "$folder" >/dev/null || exit
  "${@:4}"
  rm -rf work
  echo "$2" >recipe
  popd >/dev/null || exit
}

digest_of() { (cd "$ROOT" && cat "$@" | sha256sum); }

need_apt() { has_command apt-get || die "that takes apt-get, and there is none here"; }

# Takes the folder for the downloads, and arguments for apt-get; the caller sets APT_OPTIONS. apt gets lists of its
# own, so that the machine's settings stay as they are.
apt_download() {
  need_apt
  mkdir -p "$1" work/apt/lists/partial
  local apt=(env -C "$1" apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o Dir::Cache="$PWD/work/apt"
    -o Dir::State::Lists="$PWD/work/apt/lists" -o Dir::State::status=/dev/null "${APT_OPTIONS[@]}")
  "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
  "${apt[@]}" "${@:2}" || die "failed: apt-get ${*:2}"
}

# Takes Debian's name of the architecture, and the packages. Leaves their files in the current folder.
unpack_debian_packages() {
  local APT_OPTIONS=(-o "APT::Architecture=$1" -o "APT::Architectures=$1") package
  apt_download work download "${@:2}"
  for package in work/*.deb; do dpkg-deb --extract "$package" .; done
}

# Takes the package. Leaves its files in sources/, its tree in work/, and its licence in `copyright`.
unpack_debian_source() {
  local APT_OPTIONS=(-o Dir::Etc::SourceList="$PWD/work/sources.list" -o Dir::Etc::SourceParts=/dev/null) release
  need_apt
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016 # the dollars are apt's
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
    'Component: main' | grep -F " $release" | sort -u >work/sources.list
  apt_download sources source --download-only "$1"
  dpkg-source -q --no-check --no-copy --extract sources/"$1"_*.dsc "work/$1"
  cp "work/$1/debian/copyright" .
}
