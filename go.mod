module backtrail

go 1.18
