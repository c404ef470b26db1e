package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// inert are the builtins of bash that change nothing in it, and stateful all the others.
var (
	inert    = strings.Fields("[ echo false test true")
	stateful = strings.Fields(`. : alias bg bind break builtin caller cd command compgen complete compopt continue declare dirs disown
		enable eval exec exit export fc fg getopts hash help history jobs kill let local logout mapfile popd printf pushd pwd read
		readarray readonly return set shift shopt source suspend times trap type typeset ulimit umask unalias unset wait`)
)

// SoleJob reports whether a bash script starts at most one job (a program, a
// pipeline or a subshell) and does nothing that could change the shell that
// evaluates it, provided that none of the commands it returns is a function or
// an alias. Anything it is unsure of gives false.
//
// The same rules hold inside the job: a subshell shares that shell's $$ and its
// hidden descriptors, and a syntax error in a substitution there ends the shell.
func SoleJob(script string) (commands []string, ok bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	// The parser takes a carriage return for a blank, which bash does not.
	if err != nil || strings.Contains(script, "\r") {
		return nil, false
	}
	jobs := 0
	ok = true
	var visit func(syntax.Node) bool
	oneJob := func(parts ...*syntax.Stmt) {
		before := jobs
		for _, part := range parts {
			syntax.Walk(part, visit)
		}
		jobs = before + 1
	}
	visit = func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil, *syntax.File, *syntax.IfClause, *syntax.Block, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.Stmt:
			ok = ok && !node.Background && !node.Coprocess
		case *syntax.Redirect:
			ok = ok && (node.N == nil || node.N.Value == "1" || node.N.Value == "2")
		case *syntax.ParamExp:
			ok = ok && isPlainVariable(script[node.Pos().Offset():node.End().Offset()])
		case *syntax.Subshell:
			oneJob(node.Stmts...)
			return false
		case *syntax.BinaryCmd:
			if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
				oneJob(node.X, node.Y)
				return false
			}
		case *syntax.CallExpr:
			if ok = ok && len(node.Args) > 0; !ok {
				break
			}
			name := node.Args[0].Lit()
			if commands = append(commands, name); !slices.Contains(inert, name) {
				jobs++
				ok = isPlain(name) && !slices.Contains(stateful, name)
			}
		default:
			ok = false
		}
		return ok
	}
	syntax.Walk(file, visit)
	if !ok || jobs > 1 {
		return nil, false
	}
	return commands, true
}

// isPlainVariable reports whether expansion is $NAME, ${NAME} or $?.
func isPlainVariable(expansion string) bool {
	return expansion == "$?" || IsName(strings.Trim(expansion, "${}"))
}
