package strictyaml

import (
	"errors"
	"regexp"

	"go.yaml.in/yaml/v4"
)

var anchorName = regexp.MustCompile(`^[\w-]+$`)

// anchors holds a document's anchors for the parser, and admits only the names
// that Ansible and Salt do. YAML 1.2 takes any word after an & for a name, so
// the password &x7!q would be empty, and "&>log make" would lose its redirection.
type anchors map[string]*yaml.Node

func (anchors) NewAliasDataContext(yaml.AliasDataServices) (yaml.AliasDataContext, error) {
	return anchors{}, nil
}

func (anchors) BeginDocument() error { return nil }

func (a anchors) DefineAnchor(name string, node *yaml.Node) error {
	if !anchorName.MatchString(name) {
		return errors.New("a value starts with & but no anchor name of letters, digits, - and _ follows")
	}
	a[name] = node
	return nil
}

func (a anchors) ResolveAlias(name string) (*yaml.Node, bool, error) {
	if a[name] == nil {
		return nil, false, errors.New("a value starts with * but names no anchor")
	}
	return a[name], true, nil
}

func (a anchors) EndDocument() error {
	clear(a)
	return nil
}
