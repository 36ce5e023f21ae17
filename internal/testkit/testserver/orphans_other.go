//go:build !linux

package testserver

import (
	"os"
	"os/exec"
)

// DieWithTests does nothing here: only Linux can tie a child to its parent.
func DieWithTests(*exec.Cmd) {}

// Elsewhere than on Linux, do not run the tests as root.
func beNobody(*exec.Cmd)   {}
func seemNobody(*exec.Cmd) {}

// killChildren leaves them to notice that their parent is gone.
func killChildren(*os.Process) {}
