# Turns the sections and tables of docs/configuration.md into the SETTINGS of ratio.toml(5).
function roff(text,    label) {
    while (match(text, /\[[^][]*\]\([^)]*\)/)) {
        label = substr(text, RSTART + 1)
        sub(/\].*/, "", label)
        text = substr(text, 1, RSTART - 1) label substr(text, RSTART + RLENGTH)
    }
    gsub(/-/, "\\-", text)
    while (sub(/`/, "\\fB", text)) sub(/`/, "\\fR", text)
    return "\\&" text
}

BEGIN { FS = " *[|] *" }
/^## / { in_settings = 1; print ".SS " substr($0, 4); next }
!in_settings || /^$/ || /^[|] Key / || /^[|]-/ { next }
/^[|]/ { print ".TP\n" roff($2 " (" $3 ")") "\n" roff($4 "."); next }
{ print roff($0) }
