package config

import (
	"regexp"
	"slices"
	"strings"
)

// Login is the admin's username and password.
type Login struct {
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	// UnixUser is the admin's account on the clusters.
	UnixUser string `yaml:"unixUser"`
}

// Access gives Slack users a role.
type Access struct {
	Role        string   `yaml:"role"`
	SlackUsers  []string `yaml:"slackUsers"`
	SlackGroups []string `yaml:"slackGroups"`
	// Groups and Tasks limit what the role may act on. Empty sets no limit.
	Groups   []string `yaml:"groups"`
	Tasks    []string `yaml:"tasks"`
	UnixUser string   `yaml:"unixUser"`
}

var (
	slackUserID  = regexp.MustCompile(`^[UW][A-Z0-9]+$`)
	slackGroupID = regexp.MustCompile(`^S[A-Z0-9]+$`)

	// defaultPasswords are those of examples, and the first that anyone would try.
	defaultPasswords = []string{"admin", "administrator", "password", "passw0rd", "changeme", "change-me", "secret", "muster", "gslave", "root", "test", "123456", "12345678", "admin123", "1qaz@wsx"}
)

func (l Login) problems(exposure string) []string {
	var found complaints
	found.unless(l.Password == "" || l.Username != "", "username: give one to go with the password")
	found.unless(l.Username == "" || l.Password != "", "password: give one, or leave the login section out and use API tokens")
	found.unless(!strings.Contains(l.Username, ":"), "username: HTTP Basic cannot carry a name with a colon")
	guessable := slices.Contains(defaultPasswords, strings.ToLower(strings.TrimSpace(l.Password))) || l.Password != "" && strings.EqualFold(l.Password, l.Username)
	found.unless(!guessable || exposure == "", "password: is a default password, which is refused when other machines can reach muster (%s). Choose another", exposure)
	found.unixUser(l.UnixUser)
	return found
}

func (a *Access) problems() []string {
	var found complaints
	found.oneOf("role", &a.Role, "viewer", "operator", "admin")
	found.unless(len(a.SlackUsers)+len(a.SlackGroups) > 0, "slackUsers: list who gets the role, here or in slackGroups")
	found.match("slackUsers", slackUserID, "a member ID such as U012AB3CD; copy it from the person's Slack profile", a.SlackUsers...)
	found.match("slackGroups", slackGroupID, "a user group's ID such as S0614TZR7", a.SlackGroups...)
	// An empty list sets no limit, so one that was written must not be taken for one.
	found.unless(a.Groups == nil || len(a.Groups) > 0, "groups: is empty; list some, or leave the key out to allow all")
	found.unless(a.Tasks == nil || len(a.Tasks) > 0, "tasks: is empty; list some, or leave the key out to allow all")
	found.unixUser(a.UnixUser)
	return found
}

func (c *complaints) unixUser(name string) {
	c.match("unixUser", slurmWord, "a user name", name)
	c.unless(name != "root" && (name == "" || strings.Trim(name, "0") != ""), "unixUser: must not be root. Name the person's own account")
}
