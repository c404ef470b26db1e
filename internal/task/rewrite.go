package task

import (
	"slices"
	tree "text/template/parse"
)

// includeSteps makes a template action dear, because endless recursion costs
// stack, and time to unwind it.
const includeSteps = 256

// rewriter prepares a parsed template: every block pays for its steps, and
// every condition goes through truth.
type rewriter struct {
	out      *output
	lineEnds []int
}

func (r *rewriter) list(list *tree.ListNode) {
	if list == nil {
		return
	}
	cost := 1 + len(list.Nodes)
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *tree.TemplateNode:
			cost += includeSteps
		case *tree.TextNode:
			if len(node.Text) > 0 {
				before, _ := slices.BinarySearch(r.lineEnds, int(node.Pos))
				r.out.textLines[&node.Text[0]] = before + 1
			}
		case *tree.IfNode:
			node.Pipe = condition(node.Pipe)
			r.list(node.List)
			r.list(node.ElseList)
		case *tree.RangeNode:
			r.list(node.List)
			r.list(node.ElseList)
		case *tree.WithNode:
			r.list(node.List)
			r.list(node.ElseList)
		}
	}
	steps := &tree.NumberNode{NodeType: tree.NodeNumber, Pos: list.Pos, IsInt: true, Int64: int64(cost)}
	pay := &tree.ActionNode{NodeType: tree.NodeAction, Pos: list.Pos, Pipe: call("_pay", steps)}
	list.Nodes = slices.Insert(list.Nodes, 0, tree.Node(pay))
}

// condition passes a pipeline through truth, and the operands of and/or too.
func condition(node tree.Node) *tree.PipeNode {
	if pipe, ok := node.(*tree.PipeNode); ok && len(pipe.Cmds) == 1 {
		args := pipe.Cmds[0].Args
		if name, ok := args[0].(*tree.IdentifierNode); ok && slices.Contains([]string{"and", "or", "not"}, name.Ident) {
			for i := 1; i < len(args); i++ {
				args[i] = condition(args[i])
			}
		}
	}
	return call("_truth", node)
}

func call(function string, argument tree.Node) *tree.PipeNode {
	at := argument.Position()
	command := &tree.CommandNode{NodeType: tree.NodeCommand, Pos: at, Args: []tree.Node{tree.NewIdentifier(function).SetPos(at), argument}}
	return &tree.PipeNode{NodeType: tree.NodePipe, Pos: at, Cmds: []*tree.CommandNode{command}}
}
