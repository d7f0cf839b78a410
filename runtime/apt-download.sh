#!/bin/sh
# Usage: apt-download PACKAGE...
# Saves packages from the host's apt sources in the working directory. The system is read-only, so apt keeps
# its lists in the home directory, and nothing can be installed: unpack with `dpkg -x`.
set -eu

state=$HOME/.cache/apt-download
mkdir -p "$state/lists/partial" "$state/parts"
: >"$state/status"

apt_get() {
	apt-get -q -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
		-o Dir::Etc="$state" -o Dir::Etc::SourceParts=parts -o Dir::Etc::PreferencesParts=parts \
		-o Dir::Etc::TrustedParts=/usr/share/keyrings -o Acquire::Languages=none "$@"
}

rm -f "$state/sources.list"
/usr/lib/apt/apt-helper -qq download-file http://127.0.0.1:47100/_apt/sources.list "$state/sources.list"
apt_get update
apt_get download "$@"
