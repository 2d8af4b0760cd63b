#!/bin/sh
# generate.sh PROGRAM FOLDER: writes clinfer.1, and a page for each command from its --help.
set -eu
here=$(dirname "$0")
program=$1
folder=$2

help=$("$program" --help)
version=$("$program" --version)
commands=$(echo "$help" | sed -n '/^Commands:/,/^$/s/^  //p' | grep -v '^help ')

mkdir -p "$folder"
echo "$commands" | while read -r command summary; do
    text=$("$program" "$command" --help)
    printf '%s\n' "$text" | COMMAND=$command SUMMARY=$summary VERSION=$version \
        awk -f "$here/command.awk" >"$folder/clinfer-$command.1"
done

while IFS= read -r line; do
    case $line in
    @COMMANDS@) echo "$commands" | sed 's/^\([a-z]*\) *\(.*\)/.TP\n.BR clinfer\\-\1 (1)\n\2/' ;;
    .TH*) echo ".TH CLINFER 1 \"\" \"$version\"" ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$here/clinfer.1.in" >"$folder/clinfer.1"
