package store

import "time"

// Facts is what a host last said about itself.
type Facts struct {
	Gathered time.Time `json:"gathered,omitzero"`
}
