// Package testkit makes the real parts that tests and the demo need: images, layouts and an in-process registry.
package testkit
