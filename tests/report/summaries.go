package main

import (
	"fmt"
	"slices"
	"strings"
)

// times is a result's ratio, as in 3.2x.
func (r *report) times(job, shape, by string) string {
	return roughly(r.job(job).compare(r.result(job, shape, by), large).ratio) + "x"
}

func (r *report) timesIfRun(job, shape, by string) string {
	if r.job(job).find(shape, by) == nil {
		return ""
	}
	return r.times(job, shape, by)
}

func (r *report) rate(job, shape, by string) string {
	return figure(r.result(job, shape, by).value(large, rate))
}

func (r *report) headlines() string {
	const kafka = "1-partition" + distant
	text := row("Pipeline", "Rows a second", "Beside") + row("---", "--:", "---")
	add := func(pipeline, job, shape, by, beside string, peers ...string) {
		for _, peer := range peers {
			beside = strings.Replace(beside, "?", r.times(job, shape, peer), 1)
		}
		text += row(pipeline, r.rate(job, shape, by), beside)
	}
	add("MySQL binlog to stdout, with `archive: lines`", "Binlog", "bulk", binary, "? `mysqlbinlog -v`, ? go-mysql's `canal`", "mysqlbinlog", "go-mysql-canal")
	add("The same to plain `stdout`", "Binlog", "bulk", "plain-stdout", "? the row above", "plain-stdout")
	add("The same with a mapping", "Mapping", "ordinary", binary, "? go-mysql's `canal`", "go-mysql-canal")
	add("MySQL to Kafka, 20 ms away", "MySQLToKafka", kafka, binary, "? its rate on loopback", binary)
	add("MySQL to Redis, 20 ms away", "Redis", "set"+distant, binary, "? its rate on loopback", binary)
	add("MySQL to `http_client`, 20 ms away, with `lanes: 32`", "Lanes", "http_client", binary, "? one lane", "one-lane")
	add("Snapshot of a table", "Snapshot", "orders", binary, "? `mysqldump`, ? `mydumper`", "mysqldump", "mydumper")
	add("Aliyun DTS to stdout", "DTS", "orders", binary, "? a general Avro library", "avro")
	return text + fmt.Sprintf("\nWhen idle, a commit reaches the output in %s ms at p99. A transaction of 5 million rows takes %s MB.\n",
		roughly(r.result("Latency", "mysql", binary).value(large, p99)), figure(r.result("HugeTransaction", "5m-rows", binary).value(large, peak)))
}

// byShape has a row for each shape of a job: the binary's rate, and its ratio to each of others.
func (r *report) byShape(job string, headings []string, others ...string) string {
	text := heading(1, headings...)
	for _, one := range r.job(job).where(func(one *result) bool { return one.by == binary }) {
		cells := []string{code(one.shape), figure(one.value(large, rate))}
		for _, by := range others {
			cells = append(cells, r.timesIfRun(job, one.shape, by))
		}
		text += row(cells...)
	}
	return text
}

func (r *report) mappings() string {
	return r.byShape("Mapping", []string{"Mapping", "Rows a second", "Beside go-mysql's `canal`", "Beside one core", "Through the Go API"}, "go-mysql-canal", "one-core", goAPI)
}

func (r *report) lanes() string {
	return r.byShape("Lanes", []string{"With `lanes: 32`", "Rows a second", "Beside one lane"}, "one-lane")
}

func (r *report) deliveries() string {
	return r.byShape("Delivery", []string{"Delivery", "Rows a second"})
}

func (r *report) distances() string {
	text := heading(2, "Job", "Shape", "Rows a second on loopback", "20 ms away", "Share", "Beside the proxy with no delay")
	for _, job := range distantJobs {
		for _, twin := range r.job(job).twins() {
			near := strings.TrimSuffix(twin.shape, distant)
			text += row(code(job), code(near), r.rate(job, near, twin.by), r.rate(job, twin.shape, twin.by),
				r.times(job, twin.shape, twin.by), r.timesIfRun(job, twin.shape, "no-delay"))
		}
	}
	return text
}

// shortfall is one goal of a job, and the shapes that miss it.
type shortfall struct {
	measure, goal string
	shapes        []string
}

func (j *job) shortfalls() (all []*shortfall) {
	add := func(measure, goal, shape string, value float64) {
		s := findOrAdd(&all, &shortfall{measure: measure, goal: goal}, func(s *shortfall) bool { return s.measure == measure && s.goal == goal })
		s.shapes = append(s.shapes, shape+" "+figure(value))
	}
	for _, r := range j.results {
		if c := j.compare(r, large); c.fallsShort() {
			add(c.name, figure(c.goal), code(r.shape), c.ratio)
		}
		for _, c := range columns {
			if c.size == large && r.exceeds(c.unit) {
				add(c.heading+" of "+r.by, figure(r.limit(c.unit))+" at most", code(r.shape), r.value(large, c.unit))
			}
		}
	}
	return all
}

func (r *report) shortfalls() string {
	var rows []string
	for _, j := range r.jobs {
		for _, s := range j.shortfalls() {
			rows = append(rows, row(fmt.Sprintf("[%s](performance-tables.md#%s)", j.name, strings.ToLower(j.name)), s.measure, s.goal, strings.Join(s.shapes, ", ")))
		}
	}
	if rows == nil {
		return "Every goal is met.\n"
	}
	return strings.Join(slices.Insert(rows, 0, heading(4, "Job", "Measure", "Goal", "Shapes that miss it")), "")
}

func (r *report) machine() string {
	var machines []string
	for _, j := range r.jobs {
		if machine := j.cores + " cores of this processor: " + j.processor; !slices.Contains(machines, machine) {
			machines = append(machines, machine)
		}
	}
	return "These figures are from " + strings.Join(machines, ", and from ") + ".\n"
}
