#!/usr/bin/env bash
# Makes .env/chromium/chromium, the browser that the tests of the HTML report drive, and prints its
# path. It changes nothing outside .env/, and needs no root.
set -euo pipefail

folder=$(cd "$(dirname "$0")/.." && mkdir -p .env/chromium && cd .env/chromium && pwd -P)
launcher=$folder/chromium

# Downloads Debian's package, and those of its dependencies that the system lacks, and unpacks them.
unpack_debian_packages() {
  local root=$folder/root apt=$folder/apt
  local private=(-qq -o Dir::State::Lists="$apt/lists" -o Dir::Cache="$apt"
    -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)")
  mkdir -p "$apt/lists/partial" "$apt/archives/partial"
  apt-get "${private[@]}" update
  apt-get "${private[@]}" install --yes --download-only --reinstall --no-install-recommends \
    chromium chromium-common fonts-dejavu-core
  for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -r "$apt"

  echo "<fontconfig><dir>$root/usr/share/fonts</dir><cachedir>$folder/fonts</cachedir>" \
    "</fontconfig>" > "$folder/fonts.conf"
  local libraries
  libraries=$(find "$root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd:)
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q FONTCONFIG_FILE=%q exec %q "$@"\n' \
    "$libraries" "$folder/fonts.conf" "$root/usr/lib/chromium/chromium" > "$launcher"
  chmod +x "$launcher"
}

# Playwright's own build, for the systems that do not have Debian's package.
download_with_playwright() {
  PLAYWRIGHT_BROWSERS_PATH=$folder "$folder/../test/bin/playwright" install --no-shell chromium
  ln -s "$(find "$folder" -type f -name chrome -print -quit)" "$launcher"
}

if ! "$launcher" --version &> /dev/null; then
  echo "Installing Chromium into $folder" >&2
  find "$folder" -mindepth 1 -delete
  if own=$(command -v chromium || command -v google-chrome); then
    ln -s "$own" "$launcher"
  elif grep -qsx ID=debian /etc/os-release; then
    unpack_debian_packages >&2
  else
    download_with_playwright >&2
  fi
  if ! "$launcher" --version > /dev/null; then
    echo "Chromium does not start here. Install it with your system's package manager." >&2
    exit 1
  fi
fi
echo "$launcher"
