//go:build !linux

package testserver

import "os/exec"

// DieWithTests does nothing here: only Linux can tie a child to its parent.
func DieWithTests(*exec.Cmd) {}
