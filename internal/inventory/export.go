package inventory

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	notInGroupName = regexp.MustCompile(`[^\pL\pN_.-]`)
	plainWord      = regexp.MustCompile(`^([A-Za-z_][\w.@-]*|\d+(\.\d+){3})$`)
	wordEscapes    = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// GroupName returns a group's name as Ansible can take it.
func GroupName(name string) string { return notInGroupName.ReplaceAllString(name, "_") }

// INI writes the hosts' names, groups, addresses, ports and users as an Ansible
// inventory. Passwords and variables are left out.
func INI(hosts []Host) string {
	var out strings.Builder
	members := map[string][]string{}
	for _, h := range hosts {
		out.WriteString(h.Name)
		if h.Address != "" {
			out.WriteString(" ansible_host=" + iniString(h.Address))
		}
		if h.Port != 0 {
			fmt.Fprintf(&out, " ansible_port=%d", h.Port)
		}
		if h.User != "" {
			out.WriteString(" ansible_user=" + iniString(h.User))
		}
		out.WriteByte('\n')
		for _, group := range h.Groups {
			members[GroupName(group)] = append(members[GroupName(group)], h.Name)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(members)) {
		fmt.Fprintf(&out, "\n[%s]\n%s\n", group, strings.Join(members[group], "\n"))
	}
	return out.String()
}

// iniString quotes twice, since Ansible first splits a host's line into words
// and then reads each value as a Python literal.
func iniString(text string) string {
	if plainWord.MatchString(text) && pythonConstants[text] == "" {
		return text
	}
	python := strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`).Replace(text)
	return `"'` + wordEscapes.Replace(python) + `'"`
}
