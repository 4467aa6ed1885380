#!/bin/bash
# Bash completion.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=completion/backtrail
. "$ROOT/completion/backtrail"

# offers WORD...: what Tab offers for the last word after "backtrail".
offers() {
    COMP_WORDS=(backtrail "$@")
    COMP_CWORD=$#
    _backtrail backtrail
    echo "${COMPREPLY[*]}"
}

test_commands() {
    expect_equal "$(offers re)" 'record replay report'
    expect_equal "$(offers --v)" --version
    expect_exit 0 backtrail --version
}

test_options_are_those_of_the_command() {
    expect_equal "$(offers calls perf.data --fol)" --follow
    expect_equal "$(offers mark --fol)" ''
    expect_equal "$(offers export --outp)" --output
}

test_files_are_left_to_the_shell() {
    expect_equal "$(offers report '')" ''
    complete -p backtrail >registered
    expect_match registered '-o default -F _backtrail'
}

test_the_recorded_command_keeps_its_options() {
    offers record -- backtrai >commands
    expect_match commands '\bbacktrail\b'
    expect_equal "$(offers record -- ls --he)" ''
}

test_an_unknown_command_is_quiet() {
    expect_equal "$(offers exprot -- 2>&1)" ''
}

run_tests
