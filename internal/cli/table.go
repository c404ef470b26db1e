package cli

import (
	"cmp"
	"strings"
	"unicode/utf8"
)

// columnGap is the least room between two columns.
const columnGap = 2

// table prints rows in aligned columns, with a dash for an empty cell.
func (a *app) table(rows [][]string) {
	_ = a.out.writeRaw(layOut(rows)) // out remembers a failure
}

// layOut defuses the cells in place and aligns them. text/tabwriter gives the
// same text, but takes several times as long over thousands of rows.
func layOut(rows [][]string) string {
	var widths []int
	size := 0
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			row[i] = cmp.Or(defuse(oneLine(cell)), "-")
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			size += widths[i] + columnGap
		}
	}
	var text strings.Builder
	text.Grow(size)
	for _, row := range rows {
		for i, cell := range row {
			text.WriteString(cell)
			if i < len(row)-1 {
				text.WriteString(strings.Repeat(" ", widths[i]+columnGap-utf8.RuneCountInString(cell)))
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}
