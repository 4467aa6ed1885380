# shellcheck shell=bash
# For tests that compare Chrome JSON exports.

# chrome_slices FILE: a sorted line for each slice: row, depth, start and end in ns, and name.
chrome_slices() {
    jq -r '.traceEvents[] | select(.name == "thread_name" or .ph == "B" or .ph == "E")
           | [.ph, .tid, (.ts // 0) * 1000 + 0.5, .args.name // .name] | @tsv' "$1" |
        awk -F '\t' '
            $1 == "M" { row[$2] = $4 ($2 < 9999999 ? " " $2 : "") }
            $1 == "B" { start[$2, depth[$2]++] = $3 }
            $1 == "E" { level = --depth[$2]
                        printf "%s\t%d\t%.0f\t%.0f\t%s\n", row[$2], level, int(start[$2, level]), int($3), $4 }' |
        sort_slices
}

sort_slices() {
    LC_ALL=C sort -t $'\t' -k 1,1 -k 3,3n -k 2,2n -k 4,4n -k 5
}

# clip_slices FROM UNTIL: cuts such lines to a window.
clip_slices() {
    awk -F '\t' -v OFS='\t' -v from="$1" -v until="$2" '$3 <= until && ($4 > from || $3 >= from) {
        if ($3 < from) $3 = from
        if ($4 > until) $4 = until
        print
    }' | sort_slices
}
