#!/bin/sh
# Writes the given files as the rows of a C table: each one's name without its folder, and its text.
set -eu
for file in "$@"; do
    echo "{\"$(basename "$file")\", (const unsigned char[]){"
    od -A n -v -t u1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo "0}},"
done
