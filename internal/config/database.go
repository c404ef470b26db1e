package config

import (
	"cmp"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// Database names a MongoDB database, in gslave's terms. Without one the
// embedded store is used.
type Database struct {
	DatabaseType string `yaml:"databaseType"`
	// ConnPath is a connection string. Host and Port serve when it is empty.
	ConnPath string `yaml:"connPath"`
	Host     string `yaml:"host"`
	Port     int    `yaml:"port"`
	Basename string `yaml:"basename"`
	// Description and AuthSource apply when ConnPath has no credentials.
	Description struct {
		Username string `yaml:"username"`
		Password string `yaml:"password"`
	} `yaml:"description"`
	AuthSource string `yaml:"authSource"`
	// AuthType and Path have no effect, in gslave either.
	AuthType string `yaml:"authType"`
	Path     string `yaml:"path"`
}

// Mongo is how to reach the database.
type Mongo struct{ URI, Database, Username, Password, AuthSource string }

var (
	mongoURI     = regexp.MustCompile(`^mongodb(?:\+srv)?://[^/\s]+(?:/([^?\s]*))?\S*$`)
	databaseName = regexp.MustCompile(`^[^/\\. "$\x00]{1,63}$`)
)

// Mongo returns the configured database, if there is one.
func (c *Config) Mongo() (Mongo, bool) {
	d := c.Database
	if d.ConnPath == "" && d.Host != "" {
		d.ConnPath = "mongodb://" + net.JoinHostPort(d.Host, strconv.Itoa(cmp.Or(d.Port, 27017)))
	}
	// The database in a URI is where its user is defined, and often is admin.
	if m := mongoURI.FindStringSubmatch(d.ConnPath); m != nil && m[1] != "admin" {
		d.Basename = cmp.Or(d.Basename, m[1])
	}
	return Mongo{
		URI: d.ConnPath, Database: cmp.Or(d.Basename, "muster"),
		Username: d.Description.Username, Password: d.Description.Password, AuthSource: d.AuthSource,
	}, d.ConnPath != ""
}

func (d *Database) problems() []string {
	var found complaints
	if *d == (Database{}) {
		return nil
	}
	d.ConnPath, d.Host = strings.TrimSpace(d.ConnPath), strings.TrimSpace(d.Host)
	d.DatabaseType = strings.ToLower(strings.TrimSpace(d.DatabaseType))
	found.unless(d.DatabaseType == "" || d.DatabaseType == "mongodb", "databaseType: %q must be mongodb; for the embedded store, leave the database section out", d.DatabaseType)
	found.unless(d.ConnPath != "" || d.Host != "", "connPath: give MongoDB's address, such as mongodb://db.example.org:27017")
	// The value is not quoted, since it may hold a password.
	found.unless(d.ConnPath == "" || mongoURI.MatchString(d.ConnPath), "connPath: must look like mongodb://db.example.org:27017")
	found.match("host", networkName, "a host name or address", d.Host)
	found.unless(d.Port >= 0 && d.Port <= 65535, "port: %d must be from 1 to 65535", d.Port)
	found.match("basename", databaseName, "a name that MongoDB takes for a database", d.Basename)
	return found
}
