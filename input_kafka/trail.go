package inputkafka

import (
	"maps"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice/internal/checkpoint"
)

// trail is where the group is known to have stood. Brokers delete the offsets of
// a group that stays away, and keep no trace of them. All that came before an
// offset in here is done with, though the group may have got further.
type trail struct {
	note checkpoint.Note[marks]
	log  *service.Logger
	// earlier is from the note of earlier runs, and never changes.
	earlier marks

	mu sync.Mutex // guards all below
	// recent is what this process has seen.
	recent               marks
	isChanged, hasWarned bool
}

// marks are by topic. They are stored, so their form must stay readable.
type marks map[string]topicMarks

type topicMarks struct {
	// ID is empty if the brokers do not tell, as before Kafka 2.8.
	ID      string          `json:"id,omitempty"`
	Offsets map[int32]int64 `json:"offsets"`
}

func textOfID(id kadm.TopicID) string {
	if id == (kadm.TopicID{}) {
		return ""
	}
	return id.String()
}

// set forgets an older topic of the same name.
func (m marks) set(id partitionID, topicID string, offset int64) (isChanged bool) {
	topic := m[id.topic]
	if topic.Offsets == nil || topic.ID != topicID {
		topic = topicMarks{ID: topicID, Offsets: map[int32]int64{}}
		m[id.topic] = topic
	}
	before, found := topic.Offsets[id.number]
	topic.Offsets[id.number] = offset
	return !found || before != offset
}

func readTrail(res *service.Resources, cluster, group string) *trail {
	note := checkpoint.NewNote[marks](res, inputName, cluster, group)
	return &trail{note: note, log: res.Logger(), earlier: note.Read(), recent: marks{}}
}

// addCommitted leaves out the topics that are not described.
func (t *trail) addCommitted(described kadm.TopicDetails, committed offsets) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, offset := range committed {
		if topic, found := described[id.topic]; found && topic.Err == nil {
			t.isChanged = t.recent.set(id, textOfID(topic.ID), offset) || t.isChanged
		}
	}
}

func (t *trail) addDelivered(partitions []*partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range partitions {
		t.isChanged = t.recent.set(p.partitionID, textOfID(p.topicID), p.delivered.Load().Offset) || t.isChanged
	}
}

// topics are those that are named in set, or that this process has seen offsets of.
func (t *trail) topics(set topicSet) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(set.names), maps.Keys(t.recent)))))
}

// mark is what the trail says of one partition.
type mark struct {
	topicID string
	offset  int64
	// isOfTopic is set if any of the topic's partitions had an offset, and isOwn if this one had.
	isOfTopic, isOwn bool
	isRecent         bool
}

func (t *trail) markOf(id partitionID) mark {
	t.mu.Lock()
	defer t.mu.Unlock()
	recent, isRecent := t.recent[id.topic]
	earlier, isEarlier := t.earlier[id.topic]
	if offset, found := recent.Offsets[id.number]; found {
		return mark{topicID: recent.ID, offset: offset, isOfTopic: true, isOwn: true, isRecent: true}
	}
	offset, found := earlier.Offsets[id.number]
	return mark{topicID: earlier.ID, offset: offset, isOfTopic: isRecent || isEarlier, isOwn: found}
}

// save keeps what other processes have put in the note meanwhile.
func (t *trail) save() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isChanged {
		return
	}
	merged := marks{}
	maps.Copy(merged, t.note.Read())
	for name, topic := range t.recent {
		for number, offset := range topic.Offsets {
			merged.set(partitionID{name, number}, topic.ID, offset)
		}
	}
	err := t.note.Write(merged)
	t.isChanged = err != nil
	if err != nil && !t.hasWarned {
		t.hasWarned = true
		t.log.Infof("If the brokers expire the group's offsets, the next start will look like a first one: "+
			"set %s: committed, or set XDG_STATE_HOME to a directory that can keep a note of them (%v)", fieldStartFrom, err)
	}
}
