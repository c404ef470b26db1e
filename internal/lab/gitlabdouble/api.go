package gitlabdouble

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"unicode/utf8"
)

type raw string

func (g *GitLab) routes() http.Handler {
	mux := http.NewServeMux()
	// A wildcard is one path segment, so a slash that is not sent as %2F finds no route.
	route := func(method, rest string, handle func(*http.Request) (int, any)) {
		mux.HandleFunc(method+" /api/v4/projects/{project}"+rest, func(w http.ResponseWriter, r *http.Request) {
			status, body := g.answer(r, handle)
			if status >= http.StatusBadRequest {
				body = map[string]any{"message": body}
			}
			w.WriteHeader(status)
			if content, isRaw := body.(raw); isRaw {
				_, _ = w.Write([]byte(content))
			} else {
				_ = json.NewEncoder(w).Encode(body)
			}
		})
	}
	route("GET", "", func(*http.Request) (int, any) { return http.StatusOK, project() })
	route("GET", "/repository/branches", g.listBranches)
	route("GET", "/repository/branches/{name}", g.getBranch)
	route("GET", "/repository/tags", g.listTags)
	route("GET", "/repository/tags/{name}", func(r *http.Request) (int, any) {
		return http.StatusOK, map[string]any{"name": r.PathValue("name"), "protected": false, "commit": map[string]string{"id": g.branches["main"]}}
	})
	route("GET", "/repository/merge_base", g.mergeBase)
	route("GET", "/repository/compare", g.compare)
	route("GET", "/repository/files/{path}/raw", g.getFile)
	route("POST", "/statuses/{sha}", g.setStatus)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		g.wrong(r, "no such route")
		http.NotFound(w, r)
	})
	return mux
}

func (g *GitLab) answer(r *http.Request, handle func(*http.Request) (int, any)) (int, any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch id := r.PathValue("project"); {
	case r.Header.Get("PRIVATE-TOKEN") != Token:
		return http.StatusUnauthorized, "401 Unauthorized"
	case g.failing != 0:
		return g.failing, http.StatusText(g.failing)
	case id != Project && id != fmt.Sprint(ProjectID):
		return http.StatusNotFound, "404 Project Not Found"
	}
	return handle(r)
}

func (g *GitLab) branch(name string) map[string]any {
	return map[string]any{"name": name, "protected": name == "main", "commit": map[string]string{"id": g.branches[name]}}
}

func (g *GitLab) listBranches(*http.Request) (int, any) {
	var all []map[string]any
	for _, name := range slices.Sorted(maps.Keys(g.branches)) {
		all = append(all, g.branch(name))
	}
	return http.StatusOK, all
}

func (g *GitLab) listTags(*http.Request) (int, any) {
	all := []map[string]any{}
	for _, tag := range slices.Backward(g.tags) {
		all = append(all, map[string]any{"name": tag.name, "protected": false, "commit": map[string]any{"id": tag.sha, "committed_date": g.commits[tag.sha].at}})
	}
	return http.StatusOK, all
}

func (g *GitLab) getBranch(r *http.Request) (int, any) {
	if g.branches[r.PathValue("name")] == "" {
		return http.StatusNotFound, "404 Branch Not Found"
	}
	return http.StatusOK, g.branch(r.PathValue("name"))
}

func (g *GitLab) mergeBase(r *http.Request) (int, any) {
	refs := r.URL.Query()["refs[]"]
	if len(refs) != 2 {
		return g.wrong(r, "Provide at least 2 refs")
	}
	for a := g.commits[refs[0]]; a.id != ""; a = g.commits[a.parent] {
		for b := g.commits[refs[1]]; b.id != ""; b = g.commits[b.parent] {
			if a.id == b.id {
				return http.StatusOK, map[string]string{"id": a.id}
			}
		}
	}
	return http.StatusNotFound, "404 Merge Base Not Found"
}

func (g *GitLab) compare(r *http.Request) (int, any) {
	query := r.URL.Query()
	from, fromKnown := g.commits[cmp.Or(g.branches[query.Get("from")], query.Get("from"))]
	to, toKnown := g.commits[query.Get("to")]
	switch {
	case query.Get("straight") != "true":
		return g.wrong(r, "without straight, a force push compares as no change")
	case !fromKnown || !toKnown:
		return http.StatusNotFound, "404 Ref Not Found"
	}
	either := maps.Clone(from.files)
	maps.Copy(either, to.files)
	diffs := []map[string]string{}
	for path := range either {
		if from.files[path] != to.files[path] {
			diffs = append(diffs, map[string]string{"old_path": path, "new_path": path})
		}
	}
	return http.StatusOK, map[string]any{"diffs": diffs, "compare_timeout": false}
}

func (g *GitLab) getFile(r *http.Request) (int, any) {
	at, known := g.commits[r.URL.Query().Get("ref")]
	if !known {
		return g.wrong(r, "a file must be read at a commit, since a branch can move")
	}
	if content, found := at.files[r.PathValue("path")]; found {
		return http.StatusOK, raw(content)
	}
	return http.StatusNotFound, "404 File Not Found"
}

func (g *GitLab) setStatus(r *http.Request) (int, any) {
	s := Status{SHA: r.PathValue("sha")}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&s); {
	case err != nil:
		return g.wrong(r, err.Error())
	case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled", "skipped"}, s.State):
		return g.wrong(r, "state does not have a valid value")
	case s.Ref == "" || utf8.RuneCountInString(s.Name) > 255 || utf8.RuneCountInString(s.Description) > 255:
		return g.wrong(r, "ref is missing, or a text is too long")
	case g.commits[s.SHA].id == "":
		return http.StatusNotFound, "404 Commit Not Found"
	}
	last := ""
	for _, earlier := range g.statuses {
		if earlier.SHA == s.SHA && earlier.Name == s.Name && earlier.Ref == s.Ref {
			last = earlier.State
		}
	}
	if last == "running" && s.State == "running" || (last == "pending" || last == "running") && s.State == "pending" {
		return http.StatusBadRequest, "Cannot transition status via :run from :" + last
	}
	g.statuses = append(g.statuses, s)
	return http.StatusCreated, map[string]string{"status": s.State}
}
