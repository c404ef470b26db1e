package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	variable   = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)
	commandKey = regexp.MustCompile(`^(pools\..*\]\.command|(clusters\..*|salt)\.commandPrefix)$`)
)

// fromEnvironment replaces each ${NAME} in a value. Inside a command it is left
// for the shell that runs the command.
func fromEnvironment(path, value string) (expanded string, err error) {
	trimmed := strings.TrimSpace(value)
	if first := variable.FindString(value); first == "" || commandKey.MatchString(path) && first != trimmed {
		return value, nil
	}
	return variable.ReplaceAllStringFunc(trimmed, func(reference string) string {
		name := reference[2 : len(reference)-1]
		// A secret read from a file usually ends in a newline.
		text := strings.TrimRight(os.Getenv(name), "\r\n")
		if text == "" {
			err = fmt.Errorf("the environment variable %s is not set, or is empty. Set it, or remove this setting", name)
		}
		return text
	}), err
}
