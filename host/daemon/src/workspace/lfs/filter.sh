#!/bin/sh
# Git's `clean` or `smudge` filter for LFS files. It has no network, and keeps objects where git-lfs does.
set -e
objects=$(git rev-parse --git-path objects)
store=$objects/../lfs/objects
shared=$(head -n 1 "$objects/info/alternates")/../lfs/objects
mkdir -p "$store"
input=$(mktemp "$store/input.XXXXXX")
trap 'rm -f "$input"' EXIT
cat > "$input"
size=$(($(wc -c < "$input")))
version='version https://git-lfs.github.com/spec/v1'

place() {
    echo "$1" | sed 's|^\(..\)\(..\)|\1/\2/&|'
}

oid=
if [ "$size" -lt 1024 ] && grep -qxF "$version" "$input"; then
    oid=$(sed -n 's/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p' "$input" | head -n 1)
fi

if [ "$1" = smudge ] && [ -n "$oid" ]; then
    for folder in "$store" "$shared"; do
        file=$folder/$(place "$oid")
        if [ -f "$file" ]; then
            cat "$file"
            exit
        fi
    done
elif [ "$1" = clean ] && [ -z "$oid" ] && [ "$size" -gt 0 ]; then
    if command -v sha256sum > /dev/null; then sum=$(sha256sum < "$input"); else sum=$(shasum -a 256 < "$input"); fi
    oid=${sum%% *}
    file=$(place "$oid")
    if [ ! -f "$shared/$file" ]; then
        mkdir -p "$(dirname "$store/$file")"
        mv "$input" "$store/$file"
    fi
    printf '%s\noid sha256:%s\nsize %s\n' "$version" "$oid" "$size"
    exit
fi
cat "$input"
