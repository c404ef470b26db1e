package slurm

import (
	"fmt"
	"regexp"
	"slices"
)

// Release is a major version of Slurm, such as 24.11. Releases with the same
// two numbers speak the same protocol.
type Release struct{ Year, Month int }

var releasePattern = regexp.MustCompile(`(?:^|\s)(\d\d)\.(\d\d)(?:\.|\s|$)`)

// ParseRelease finds the release in text such as "slurm-wlm 24.11.5".
func ParseRelease(text string) (Release, error) {
	match := releasePattern.FindStringSubmatch(text)
	if match == nil {
		return Release{}, fmt.Errorf("no Slurm version in %q", oneLine(text))
	}
	return Release{number(match[1]), number(match[2])}, nil
}

func (r Release) String() string { return fmt.Sprintf("%02d.%02d", r.Year, r.Month) }

// Before reports whether r is older than the release of that year and month.
func (r Release) Before(year, month int) bool { return r.Year*12+r.Month < year*12+month }

// previous returns the release before r. They came every nine months until
// 23.11, and every six since.
func (r Release) previous() Release {
	months := r.Year*12 + r.Month - 1 - 6
	if r.Before(24, 5) {
		months -= 3
	}
	return Release{months / 12, months%12 + 1}
}

// NodeReleases lists the releases of slurmd that a controller of release r
// accepts, newest first: its own and two before it, or three from 24.11 on.
func (r Release) NodeReleases() []Release {
	releases := []Release{r, r.previous(), r.previous().previous()}
	if !r.Before(24, 11) {
		releases = append(releases, releases[2].previous())
	}
	return releases
}

// Accepts reports whether a controller of release r works with slurmd of release node.
func (r Release) Accepts(node Release) bool { return slices.Contains(r.NodeReleases(), node) }
