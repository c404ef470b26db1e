package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// SoleJob reports whether a bash script starts at most one job (a program, a
// pipeline or a subshell) and does nothing else that could change the shell
// that evaluates it. That holds only if none of the commands it returns is a
// function, and program, unless empty, is not a builtin either. Anything it is
// unsure of gives false.
func SoleJob(script string) (program string, commands []string, ok bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	// The parser takes a carriage return for a blank, which bash does not.
	if err != nil || strings.Contains(script, "\r") {
		return "", nil, false
	}
	jobs := 0
	ok = true
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil, *syntax.File, *syntax.IfClause, *syntax.Block, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.Stmt:
			ok = ok && !node.Background && !node.Coprocess
		case *syntax.Redirect:
			ok = ok && (node.N == nil || node.N.Value == "1" || node.N.Value == "2")
		case *syntax.ParamExp:
			ok = ok && isPlainVariable(script[node.Pos().Offset():node.End().Offset()])
		case *syntax.Subshell:
			jobs++
			return false
		case *syntax.BinaryCmd:
			if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
				jobs++ // each part has a subshell
				return false
			}
		case *syntax.CallExpr:
			if len(node.Args) == 0 || !isPlain(strings.Replace(node.Args[0].Lit(), "[", "test", 1)) {
				ok = false
				break
			}
			name := node.Args[0].Lit()
			if commands = append(commands, name); !slices.Contains([]string{"echo", "true", "false", "test", "["}, name) {
				jobs, program = jobs+1, name
			}
		default:
			ok = false
		}
		return ok
	})
	if !ok || jobs > 1 {
		return "", nil, false
	}
	return program, commands, true
}

// isPlainVariable reports whether expansion is $NAME, ${NAME} or $?.
func isPlainVariable(expansion string) bool {
	return expansion == "$?" || IsName(strings.Trim(expansion, "${}"))
}
