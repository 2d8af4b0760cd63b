#!/bin/sh
# Writes the given OpenCL C files as C arrays named after them.
set -eu
for file in "$@"; do
    echo "static const unsigned char $(basename "$file" .cl)_cl[] = {"
    od -A n -v -t u1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo "0};"
done
