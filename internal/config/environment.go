package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	variable   = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)
	commandKey = regexp.MustCompile(`^(pools\..*\]\.command|(clusters\..*|salt)\.commandPrefix)$`)
	secretKey  = regexp.MustCompile(`(?i)(password|secret|token|^encryptionKey)$`)
)

// fromEnvironment replaces each ${NAME} in a value. Inside a command it is left
// for the shell that runs the command. Inside a secret it may as well be part of
// the secret, so it is refused.
func fromEnvironment(path, value string) (expanded string, err error) {
	trimmed := strings.TrimSpace(value)
	switch first := variable.FindString(value); {
	case first == "", first != trimmed && commandKey.MatchString(path):
		return value, nil
	case first != trimmed && secretKey.MatchString(path):
		return "", errors.New(`has ${…} inside it, which could be a variable or part of the secret. Put the whole secret in an environment variable, and write only "${NAME}" here`)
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
