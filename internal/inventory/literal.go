package inventory

import (
	"encoding/json"
	"regexp"
	"strings"
)

var (
	// pythonToken is a string, number, constant, bracket or separator, or a comment.
	pythonToken = regexp.MustCompile(`^\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?|True|False|None|[\[\]{},:]|#.*)`)

	pythonEscapes   = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `"`, `\n`, "\n", `\t`, "\t", `\r`, "\r")
	pythonConstants = map[string]string{"True": "true", "False": "false", "None": "null"}
)

// literal reads an INI value as Ansible does: a Python string, number, constant,
// list or dictionary if it is one, and otherwise the text as it stands.
func literal(line int, text string) value {
	var asJSON []byte
	var scalar string
	tokens := 0
	for rest := strings.TrimSpace(text); rest != ""; {
		m := pythonToken.FindStringSubmatch(rest)
		if m == nil {
			return textValue(line, text)
		}
		rest = rest[len(m[0]):]
		switch token := m[1]; {
		case token[0] == '#':
			continue
		case token[0] == '\'' || token[0] == '"':
			scalar = pythonEscapes.Replace(token[1 : len(token)-1])
			asJSON = append(asJSON, jsonString(scalar)...)
		case pythonConstants[token] != "":
			scalar, asJSON = token, append(asJSON, pythonConstants[token]...)
		default:
			scalar, asJSON = token, append(asJSON, token...)
		}
		// The space keeps "1 2" from reading as 12.
		asJSON, tokens = append(asJSON, ' '), tokens+1
	}
	if !json.Valid(asJSON) {
		return textValue(line, text)
	}
	if tokens > 1 || string(asJSON) == "null " {
		scalar = ""
	}
	return value{line: line, json: asJSON[:len(asJSON)-1], text: scalar}
}
