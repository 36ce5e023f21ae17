// Command connect runs Sluice pipelines.
package main

import "github.com/sluice/sluice"

func main() { sluice.Main() }
