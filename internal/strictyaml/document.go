// Package strictyaml reads the YAML files that people write. It reports every
// mistake with its line and its fix, and never changes what a value means: text
// such as 1.10 or 0644 reaches a string field as typed.
package strictyaml

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
)

const (
	// MaxBytes is the size of the largest file accepted.
	MaxBytes = 2 << 20
	// MaxDepth is how deep lists and mappings may nest.
	MaxDepth = 64
	// maxExpanded bounds a file's size once its aliases are written out.
	maxExpanded = 2 * MaxBytes
)

// Document is a parsed file and the problems found in it so far.
type Document struct {
	Problems Problems
	// Root is the top value. In an empty file it is null.
	Root *yaml.Node
	// Expand, if set, rewrites each scalar value before it is decoded.
	Expand func(path, value string) (string, error)

	lines lines
	// keysAt remembers the valid keys by path, to spot one indented too far.
	keysAt map[string][]string
}

// Unmarshal decodes text into the value that into points to, as Decode does.
func Unmarshal(text string, into any) error {
	doc, err := Parse(text)
	if err != nil {
		return err
	}
	doc.Decode(doc.Root, "", into)
	return doc.Problems.Err()
}

// Parse reads one YAML document. It returns a refusal only when decoding cannot
// go on; lesser mistakes are in the document's Problems.
func Parse(text string) (*Document, error) {
	if len(text) > MaxBytes {
		return nil, refusal.TooLarge.Errorf("The file has %d bytes, and the limit is %d. Split it, or move large content to a file of its own.", len(text), MaxBytes)
	}
	nodes, text, bad := load(joinSurrogates(plain.Text(text)), MaxDepth)
	doc := &Document{lines: strings.Split(text, "\n"), keysAt: map[string][]string{}}
	if bad != nil {
		doc.Problems.Addf(bad.Line, "This is not valid YAML (%s). %s", bad.Cause, bad.Fix)
		return nil, doc.Problems.Err()
	}
	for _, node := range nodes {
		if len(node.Content) == 0 || IsNull(node.Content[0]) {
			continue
		}
		if doc.Root != nil {
			doc.Problems.Addf(node.Line, "A second YAML document starts here and would be ignored. Remove the --- line, or move the rest to another file.")
			break
		}
		doc.Root = node.Content[0]
	}
	if doc.Root == nil {
		doc.Root = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	inspector := inspector{doc: doc, room: maxExpanded, unused: map[*yaml.Node]bool{}}
	if !inspector.walk(doc.Root, 0, false) {
		return nil, doc.Problems.Err()
	}
	for node := range inspector.unused {
		doc.Problems.Addf(node.Line, "YAML reads a leading & as an anchor, so this value is empty. Put the value in quotes.")
	}
	return doc, nil
}

// inspector finds text that YAML silently drops, and enforces the limits with
// aliases written out, which the parser does not do for nodes.
type inspector struct {
	doc  *Document
	room int
	// unused holds the empty values with an anchor that no alias has named.
	unused map[*yaml.Node]bool
	// runes caches one source line, because columns count characters.
	runes     []rune
	runesLine int
}

// walk reports false once a limit is passed. A cycle of aliases passes one.
func (in *inspector) walk(node *yaml.Node, depth int, aliased bool) bool {
	in.room -= 1 + len(node.Value)
	switch {
	case depth > MaxDepth:
		in.doc.Problems.Addf(node.Line, "Values are nested more than %d deep, or an alias refers to itself. Flatten them.", MaxDepth)
		return false
	case in.room < 0:
		in.doc.Problems.Addf(node.Line, "With its aliases written out the file exceeds %d bytes. Use fewer aliases.", maxExpanded)
		return false
	case node.Kind == yaml.AliasNode:
		delete(in.unused, node.Alias)
		return in.walk(node.Alias, depth, true)
	case node.Kind == yaml.ScalarNode && !aliased:
		in.checkSource(node)
	case node.Kind == yaml.MappingNode && !aliased:
		in.checkColons(node)
	}
	for _, child := range node.Content {
		if !in.walk(child, depth+1, aliased) {
			return false
		}
	}
	return true
}

var commentValue = regexp.MustCompile(`^\s+#[^\s#]`)

func (in *inspector) checkSource(node *yaml.Node) {
	if in.runesLine != node.Line {
		in.runes, in.runesLine = []rune(in.doc.lines.at(node.Line)), node.Line
	}
	if node.Column < 1 || node.Column > len(in.runes) {
		return
	}
	rest := in.runes[node.Column-1:]
	start := string(rest[:min(len(rest), 80)])
	switch {
	case strings.HasPrefix(start, "!") && !strings.HasPrefix(start, "!!"):
		// Unnoticed, "! test -f x" would lose its "!" and mean the opposite.
		in.doc.Problems.Addf(node.Line, "YAML reads a leading ! as a tag and drops it. Put the value in quotes.")
	case isBlank(node) && node.Anchor != "":
		in.unused[node] = true
	case isBlank(node) && commentValue.MatchString(start):
		in.doc.Problems.Addf(node.Line, "An unquoted # starts a comment, so this value is empty. Put the value in quotes, or a space after the # if it is a comment.")
	}
}

// checkColons finds a colon that has turned text into a mapping.
func (in *inspector) checkColons(mapping *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		braceless := mapping.Style&yaml.FlowStyle != 0 && key.Line == mapping.Line && key.Column == mapping.Column
		switch {
		case isBlank(key):
			in.doc.Problems.Addf(key.Line, "A colon has no key before it. Add the key, or put the value in quotes.")
		case braceless && isBlank(value): // such as [2001:db8::]
			in.doc.Problems.Addf(key.Line, "YAML reads an item that ends in a colon as a key. Put the item in quotes.")
		}
	}
}

// isBlank reports whether node is null because nothing was written.
func isBlank(node *yaml.Node) bool { return node.Value == "" && IsNull(node) }

// IsNull reports whether node is absent, empty or null.
func IsNull(node *yaml.Node) bool {
	node = resolve(node)
	return node.IsZero() || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Line returns the line of the value that path leads to from node, or of the
// nearest enclosing one that exists. A step is a key or a list index.
func Line(node *yaml.Node, path ...string) int {
	line := node.Line
	for _, step := range path {
		node = resolve(node)
		var next *yaml.Node
		if index, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && index >= 0 && index < len(node.Content) {
			next, line = node.Content[index], node.Content[index].Line
		}
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if node.Content[i].Value == step {
				next, line = node.Content[i+1], node.Content[i].Line
			}
		}
		if next == nil {
			break
		}
		node = next
	}
	return line
}

// Pair is one entry of a mapping.
type Pair struct{ Key, Value *yaml.Node }

// Pairs returns a mapping's entries in the order written, then those merged in
// with <<. A null has none. Anything else, and a repeated key, is a problem.
func (d *Document) Pairs(node *yaml.Node, path string) []Pair {
	node = resolve(node)
	if IsNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		d.mismatch(node, path, "a set of key: value lines")
		return nil
	}
	var pairs, merged []Pair
	seen := make(map[string]int, len(node.Content)/2)
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), node.Content[i+1]
		first, repeated := seen[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.Problems.Addf(key.Line, "A key in %s is not plain text. Quote a value that starts with { or [.", subject(path))
		case key.ShortTag() == "!!merge":
			for _, source := range items(resolve(value)) {
				merged = append(merged, d.Pairs(source, join(path, "<<"))...)
			}
		case repeated:
			d.Problems.Addf(key.Line, "%s is already set on line %d. Keep one of them.", join(path, key.Value), first)
		default:
			seen[key.Value] = key.Line
			pairs = append(pairs, Pair{key, value})
		}
	}
	for _, pair := range merged {
		if _, overridden := seen[pair.Key.Value]; !overridden {
			seen[pair.Key.Value] = pair.Key.Line
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// items treats a lone value as a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func subject(path string) string {
	if path == "" {
		return "the file"
	}
	return path
}
