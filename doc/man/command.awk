# Turns the output of `clinfer COMMAND --help` into a manual page.

function roff(text,    result, i, letter) {
    result = "\\&"
    for (i = 1; i <= length(text); i++) {
        letter = substr(text, i, 1)
        result = result (letter in escapes ? escapes[letter] : letter)
    }
    return result
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    escapes["~"] = "\\(ti"
    command = ENVIRON["COMMAND"]
    print ".TH CLINFER\\-" toupper(command) " 1 \"\" \"" ENVIRON["VERSION"] "\""
    print ".nh\n.ad l\n.SH NAME\nclinfer\\-" command " \\- " ENVIRON["SUMMARY"]
}

NR == 1 {
    print ".SH SYNOPSIS\n.B clinfer " command
    sub(/^Usage: clinfer [a-z]+ */, "")
    print roff($0) "\n.SH DESCRIPTION"
    next
}

/^Example:$/ {
    print ".SH EXAMPLE\n.nf"
    section = "example"
    next
}

section == "example" {
    print roff(substr($0, 3))
    next
}

/^$/ {
    after_gap = 1
    next
}

section == "" && (/^  -/ || (after_gap && /^[A-Z][^.]*:$/ && NR > 3)) {
    print ".SH OPTIONS"
    section = "options"
}

section == "options" && /^[A-Z].*:$/ {
    if ($0 != "Options:")
        print ".SS " roff(substr($0, 1, length($0) - 1))
    next
}

match($0, /^  -[^ ,]+(, -[^ ,]+)*/) {
    names = substr($0, 3, RLENGTH - 2)
    $0 = substr($0, RLENGTH + 1)
    value = match($0, /^ [^ ]+/) ? substr($0, 2, RLENGTH - 1) : ""
    print ".TP\n\\fB" roff(names) "\\fR" (value == "" ? "" : " \\fI" roff(value) "\\fR")
    $0 = substr($0, length(value) + 2)
    after_gap = 0
}

{
    if (after_gap && NR > 3)
        print ".PP"
    after_gap = 0
    sub(/^ +/, "")
    if ($0 != "")
        print roff($0)
}

END {
    print ".fi\n.SH SEE ALSO\n.BR clinfer (1),\n.BR clinfer\\-policy (5)"
}
