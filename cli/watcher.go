package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// watchEvery is also how long a file must have been still before it is read.
// Looking is cheap, and unlike file events it sees a link that is swapped.
const watchEvery = 500 * time.Millisecond

// watcher applies each save of a config file once.
type watcher struct {
	deployer *deployer
	// read is each file as it last was applied or refused, and seen as it was at
	// the last look. A file that does not exist has no entry.
	read, seen map[configFile]fs.FileInfo
	// waiting were refused with nothing stopped, and may need another file's change.
	waiting     []configFile
	listFailure string
}

func (w *watcher) look() (map[configFile]fs.FileInfo, error) {
	files, err := listFiles(w.deployer.command)
	found := map[configFile]fs.FileInfo{}
	for _, file := range files {
		switch info, err := os.Stat(file.path); {
		case err == nil && info.Mode().IsRegular():
			found[file] = info
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return found, err
}

func isUnchanged(before, now fs.FileInfo) bool {
	return before == nil && now == nil || os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) && before.Size() == now.Size()
}

func (w *watcher) run(ctx context.Context) {
	for ticks := time.Tick(watchEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now, err := w.look()
		if err == nil {
			w.listFailure = ""
			w.apply(w.saved(now))
		} else if err.Error() != w.listFailure {
			w.listFailure = err.Error()
			w.deployer.log.Errorf("No saved file is applied until this is put right: %v", err)
		}
	}
}

// saved lists deleted files first, since another may take over what they had.
func (w *watcher) saved(now map[configFile]fs.FileInfo) []configFile {
	var deleted, written []configFile
	for file := range w.read {
		if now[file] == nil && w.seen[file] == nil {
			deleted = append(deleted, file)
			delete(w.read, file)
		}
	}
	for file, info := range now {
		if !isUnchanged(w.read[file], info) && isUnchanged(w.seen[file], info) {
			written = append(written, file)
			w.read[file] = info
		}
	}
	w.seen = now
	slices.SortFunc(written, func(a, b configFile) int { return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.path, b.path)) })
	return append(deleted, written...)
}

// apply takes files one by one, so that a bad one holds up no other. Those that
// are left may need each other, as when a resource and its user are renamed.
func (w *watcher) apply(saved []configFile) {
	if len(saved) == 0 {
		return
	}
	earlier := slices.DeleteFunc(w.waiting, func(file configFile) bool {
		return slices.Contains(saved, file) || !isUnchanged(w.read[file], w.seen[file])
	})
	w.waiting = nil
	refusals := map[configFile]error{}
	for _, file := range slices.Concat(saved, earlier) {
		refusals[file] = w.change(file)
		if isHarmless(refusals[file]) {
			w.waiting = append(w.waiting, file)
		}
	}
	if len(w.waiting) > 1 {
		if err := w.change(w.waiting...); !isHarmless(err) {
			for _, file := range w.waiting {
				refusals[file] = err
			}
			w.waiting = nil
		}
	}
	for _, file := range slices.Concat(saved, earlier) {
		switch err := refusals[file]; {
		case err == nil:
			w.deployer.log.Infof("Applied the change to %s", file.path)
		case slices.Contains(saved, file) || !isHarmless(err):
			w.deployer.log.Errorf("The change to %s is not applied: %v", file.path, err)
		}
	}
}

// isHarmless reports whether a change failed before anything was stopped.
func isHarmless(err error) bool {
	_, wasBegun := errors.AsType[*undoneError](err)
	return err != nil && !wasBegun
}

func (w *watcher) change(files ...configFile) error {
	return w.deployer.change(w.deployer.timeout, func(next *deployment) error {
		for _, file := range files {
			if err := w.reload(next, file); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *watcher) reload(next *deployment, file configFile) error {
	if exists := w.read[file] != nil; exists {
		return w.deployer.load(next, file, file.role == resourceFile)
	}
	switch file.role {
	case streamFile:
		delete(next.streams, file.stream)
	case resourceFile:
		next.setResources(file.path, nil)
	case mainFile:
		return errors.New("the file is gone; fix: put it back")
	}
	return nil
}
