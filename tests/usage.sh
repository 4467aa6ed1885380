#!/bin/bash
# The command line as a whole.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"

commands() {
    backtrail --help | awk '/^  [a-z]/ { print $1 }'
}

test_no_command_is_wrong_usage() {
    expect_exit 2 backtrail
    expect_match stderr '^usage: backtrail'
}

test_mistyped_command_suggests_the_right_one() {
    expect_exit 2 backtrail exprot
    expect_match stderr "did you mean 'export'"
}

test_mistyped_option_suggests_the_right_one() {
    expect_exit 2 backtrail report --symsf /
    expect_match stderr 'did you mean --symfs'
}

test_bad_value_names_the_option() {
    expect_exit 2 backtrail report --tid 4-x
    expect_match stderr "--tid takes numbers.*'4-x'"
}

test_each_manual_page_has_the_options_of_its_help() {
    need man
    local command
    for command in $(commands); do
        backtrail "$command" --help | sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p' | sort >help
        MANWIDTH=200 man --nh -l "$ROOT/man/backtrail-$command.1" >page
        expect_match page '^EXAMPLES'
        # Options that several commands share are described once, in backtrail(1).
        MANWIDTH=200 man --nh -l "$ROOT/man/backtrail.1" >shared-page
        sed -nE 's/^ {7}(-., )?(--[a-z-]+).*/\2/p' page | sort -u >own
        sed -nE 's/^ {7}(-., )?(--[a-z-]+).*/\2/p' page shared-page | sort -u >described
        expect_equal "$(comm -23 help described)" '' "options of $command that no page describes"
        expect_equal "$(comm -13 help own)" '' "options on the page that $command lacks"
    done
}

run_tests
