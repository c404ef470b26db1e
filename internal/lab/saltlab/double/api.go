package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"
)

// api is rest_cherrypy with the "file" eauth backend. Its sessions end with the process.
type api struct {
	settings
	sessions sync.Map // token to the user's list of permissions
}

func runAPI([]string) {
	a := &api{settings: load("master")}
	writePID("salt-api")
	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", a.login)
	mux.HandleFunc("POST /{$}", a.call)
	check((&http.Server{Addr: ":8000", Handler: mux, ReadHeaderTimeout: time.Minute}).ListenAndServe())
}

// fail answers in HTML, whatever the caller accepts.
func fail(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Content-Type", "text/html;charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<!DOCTYPE html>\n<html><body>\n<h2>%d %s</h2>\n<p>%s</p>\n</body></html>\n", status, http.StatusText(status), html.EscapeString(reason))
}

func succeed(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encode(object{"return": []any{value}})) // the caller may have left
}

func receive(w http.ResponseWriter, r *http.Request, body any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if r.Header.Get("Content-Type") != "application/json" || r.Header.Get("Accept") != "application/json" {
		fail(w, http.StatusNotAcceptable, "Content type not supported")
	} else if err := decoder.Decode(body); err != nil {
		fail(w, http.StatusBadRequest, "the Salt double has no record of this request: "+err.Error())
	} else if _, err := os.Stat(socket); err != nil {
		fail(w, http.StatusServiceUnavailable, "Salt Master is not available.")
	} else {
		return true
	}
	return false
}

func (a *api) login(w http.ResponseWriter, r *http.Request) {
	var login struct{ Username, Password, Eauth string }
	if !receive(w, r, &login) {
		return
	}
	backend := a.ExternalAuth[login.Eauth]
	if !slices.Contains(strings.Fields(read(backend["^filename"].Value)), login.Username+":"+login.Password) {
		fail(w, http.StatusUnauthorized, "Could not authenticate using provided credentials")
		return
	}
	token := rand.Text()
	a.sessions.Store(token, backend[login.Username].Content)
	succeed(w, object{"token": token, "user": login.Username, "eauth": login.Eauth, "expire": float64(time.Now().Add(12 * time.Hour).Unix())})
}

func (a *api) call(w http.ResponseWriter, r *http.Request) {
	var low lowstate
	if !receive(w, r, &low) {
		return
	}
	permissions, known := a.sessions.Load(r.Header.Get("X-Auth-Token"))
	switch {
	case !known:
		fail(w, http.StatusUnauthorized, "No permission -- see authorization schemes")
	case !slices.Contains(a.Clients, low.Client):
		fail(w, http.StatusBadRequest, fmt.Sprintf("Client disabled: '%s'. Add to 'netapi_enable_clients' master config option to enable.", low.Client))
	case !permitted(permissions.([]*yaml.Node), low):
		fail(w, http.StatusUnauthorized, "Authorization error occurred.")
	case strings.HasPrefix(low.Client, "local") && low.TargetType != "list":
		fail(w, http.StatusBadRequest, "the Salt double has no record of a target that is not a list")
	default:
		if reply, err := callMaster(low); err != nil {
			fail(w, http.StatusServiceUnavailable, "Salt Master is not available.")
		} else {
			succeed(w, reply)
		}
	}
}

// permitted knows patterns of functions, and {'@wheel': [...]} and {'@runner': [...]}.
func permitted(permissions []*yaml.Node, low lowstate) bool {
	for _, permission := range permissions {
		patterns := []*yaml.Node{permission}
		if !strings.HasPrefix(low.Client, "local") {
			if permission.Kind != yaml.MappingNode || permission.Content[0].Value != "@"+low.Client {
				continue
			}
			patterns = permission.Content[1].Content
		}
		for _, pattern := range patterns {
			if ok, _ := regexp.MatchString("^"+pattern.Value, low.Function); ok && pattern.Value != "" {
				return true
			}
		}
	}
	return false
}
