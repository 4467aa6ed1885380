# shellcheck shell=bash
# Lists what scripts can depend on, for whichever backtrail is on PATH.

# A line for each spelling of each option, with "=" if it takes a value.
list_options() {
    local command
    for command in $(backtrail --help | awk '/^  [a-z]/ { print $1 }'); do
        backtrail "$command" --help | sed -nE 's/^ +(-., )?(--[a-z-]+)( [^ ])?.*/\2 \1|\3/p' |
            awk -F '[ ,|]+' -v command="$command" '{
                takes = /\| ./ ? "=" : ""
                print command, $1 takes
                if ($2 ~ /^-./) print command, $2 takes }'
    done | sort -u
}

# list_keys NAME: the path and type of each value of the JSON on standard input. Null is any type.
list_keys() {
    jq -r --arg name "$1" 'paths(. != null) as $path | [$name, ($path | map(if type == "number" then "[]" else "." + . end)
        | join("")), (getpath($path) | type)] | join(" ")' |
        sed -E 's/(_by_reason|_by_trace_id|\.kinds)\..* /\1.KEY /' | sort -u
}

# list_json_keys FOLDER: it holds 0.1.0's files. go.data and go.trace are a run of the tasks workload.
list_json_keys() {
    local input
    {
        for input in "$1"/{pt.pack,etm.pack,samples.data} go.data go.trace; do
            backtrail info --json "$input" | list_keys info
            backtrail report --json "$input" | list_keys report
        done
        backtrail report --json "$1/pt.pack" --function fib | list_keys report-function
        backtrail report --json go.data --function runtime.chanrecv1 | list_keys report-function
        { backtrail compare --json go.data go.trace || true; } | list_keys compare
        { backtrail doctor --json || true; } | jq 'del(.checks[].hints[])' | list_keys doctor
        backtrail export "$1/pt.pack" --format chrome -o - | list_keys chrome
    } 2>/dev/null | sort -u
}
