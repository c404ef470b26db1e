package ansible

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	"github.com/bmatcuk/doublestar/v4"
)

// sourceFiles is what people write beside a playbook. It leaves out host_vars
// and the roles' files, which playbooks themselves often fill as they run.
const sourceFiles = "{ansible.cfg,group_vars/**,roles/**/{defaults,handlers,meta,tasks,templates,vars}/**}"

// Sources returns a listing that changes whenever the roles, group variables or
// settings in a playbook's folder do. Hidden files, such as an editor's, do not count.
func Sources(folder fs.FS) (listing []byte, err error) {
	err = doublestar.GlobWalk(folder, sourceFiles, func(name string, entry fs.DirEntry) error {
		if !entry.Type().IsRegular() {
			return nil
		}
		content, err := fs.ReadFile(folder, name)
		if errors.Is(err, fs.ErrPermission) {
			return nil // Ansible runs as the same user, and says so if it needs the file
		}
		listing = fmt.Appendf(listing, "%x %q\n", sha256.Sum256(content), name)
		return err
	}, doublestar.WithFilesOnly(), doublestar.WithNoHidden(), doublestar.WithNoFollow())
	return listing, err
}
