package ansible

import (
	"io/fs"
	"testing"
	"testing/fstest"
)

// private is a folder whose files may be listed but not read.
type private struct{ fstest.MapFS }

func (private) ReadFile(string) ([]byte, error) { return nil, fs.ErrPermission }

func TestAFileThatAnsibleCannotReadEitherStopsNoPlaybook(t *testing.T) {
	if _, err := Sources(private{fstest.MapFS{"group_vars/other/vault.yml": {}}}); err != nil {
		t.Error(err)
	}
}

func TestSourcesChangeOnlyWithWhatPeopleWrite(t *testing.T) {
	for name, counts := range map[string]bool{
		"ansible.cfg": true, "group_vars/all.yml": true, "group_vars/gpu/vault.yml": true, "roles/a/tasks/main.yml": true, "roles/a/b/tasks/main.yml": true, "roles/a/templates/etc/motd.j2": true,
		"roles/a/tasks/.main.yml.swp": false, "roles/a/files/munge.key": false, "host_vars/web.yml": false, "other.yml": false,
	} {
		before, err := Sources(fstest.MapFS{name: {Data: []byte("a")}})
		after, _ := Sources(fstest.MapFS{name: {Data: []byte("b")}})
		if changed := string(before) != string(after); err != nil || changed != counts {
			t.Errorf("%s: changed is %v (%v)", name, changed, err)
		}
	}
}
