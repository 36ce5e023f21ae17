package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// goals are the ratios that Sluice aims at, by job, contender and perhaps shape. One with none is only a baseline.
var goals = map[string]float64{
	"Binlog mysqlbinlog": 3, "Binlog go-mysql-canal": 4, "Binlog go-mysql-canal single-row": 3, "Binlog plain-stdout": 0.7, "Binlog plain-file": 0.7,
	"Mapping go-mysql-canal": 2, "Mapping one-core": 1.6, "Lanes one-lane": 25,
	"Snapshot database-sql": 2, "Snapshot mysqldump": 1, "Snapshot mydumper": 1,
	"DTS avro": 3, "CanalServer protobuf": 2,
	"EventSubscription bloblang": 3, "ChangeFilter bloblang": 3, "ChangeFormat go-mysql": 2,
	"MySQLToKafka go-mysql": 3, "Handle stock": 3, "HandleThreads one-thread": 7,
	"Redis redis-cli": 0.5, "Search curl": 0.8,
	"SQLCopy mysql-replica single-row": 10, "SQLCopy mysql-replica inserts": 1, "SQLCopy mysql-replica inserts-local-infile": 1,
	"SQLCopy mysql-replica mixed-same-rows": 2, "SQLCopy mysql-replica mixed-scattered": 2, "SQLLoad pgloader": 2,
}

const (
	// goAPIGoal is a share of the binary's rate, and distantGoal of the rate on loopback.
	goAPIGoal, distantGoal = 0.8, 0.8
	// distant ends the name of a shape that is another's twin, with a server further away.
	distant = "-20ms-away"
)

// distantJobs must have such twins, and are held to that goal.
var distantJobs = []string{"Redis", "Search", "MySQLToKafka", "LineProtocol"}

// So must sqlDistantJobs, whose goal is lower since a transaction takes several round trips.
var sqlDistantJobs = []string{"SQLCopy", "SQLLoad"}

const sqlDistantGoal = 0.5

// limits are the most that Sluice may take, by unit and perhaps job.
var limits = map[string]float64{peak: 150, p99: 10, peak + " SQLCopy": 200, peak + " SQLLoad": 200}

// comparison divides one rate by another.
type comparison struct {
	name        string
	ratio, goal float64
}

func (c comparison) fallsShort() bool { return c.ratio > 0 && c.ratio < c.goal }

// compare holds the binary against a peer, another use of Sluice against the binary, and
// the binary with a distant sink against itself with a near one.
func (j *job) compare(r *result, s size) comparison {
	share := func(shape, by string) float64 { return divide(r.value(s, rate), j.find(shape, by).value(s, rate)) }
	goal := cmp.Or(goals[j.name+" "+r.by+" "+r.shape], goals[j.name+" "+r.by])
	switch near, isDistant := strings.CutSuffix(r.shape, distant); {
	case r.by == goFunction || strings.HasPrefix(r.by, plain):
		return comparison{r.by + " ÷ " + binary, share(r.shape, binary), goal}
	case strings.HasPrefix(r.by, goAPI):
		return comparison{goAPI + " ÷ " + binary, share(r.shape, binary+strings.TrimPrefix(r.by, goAPI)), goAPIGoal}
	case !r.isBinary():
		return comparison{binary + " ÷ " + r.by, divide(j.slowest(r.shape, s), r.value(s, rate)), goal}
	case isDistant:
		if slices.Contains(distantJobs, j.name) {
			goal = distantGoal
		} else if slices.Contains(sqlDistantJobs, j.name) {
			goal = sqlDistantGoal
		}
		return comparison{"20 ms away ÷ loopback", share(near, r.by), goal}
	}
	return comparison{}
}

// slowest is the binary's rate, in the slowest of its runs on a shape.
func (j *job) slowest(shape string, s size) (slowest float64) {
	for _, r := range j.results {
		if value := r.value(s, rate); r.shape == shape && r.isBinary() && value > 0 {
			slowest = min(cmp.Or(slowest, value), value)
		}
	}
	return slowest
}

func divide(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// limit is 0 where there is none.
func (r *result) limit(unit string) float64 { return cmp.Or(limits[unit+" "+r.job], limits[unit]) }

func (r *result) exceeds(unit string) bool {
	return r.limit(unit) > 0 && r.isOurs() && r.value(large, unit) > r.limit(unit)
}

// requireGoals keeps a goal from seeming to be met because nothing measured it.
func (r *report) requireGoals() {
	for _, key := range slices.Sorted(maps.Keys(goals)) {
		name, contender, _ := strings.Cut(key, " ")
		by, shape, _ := strings.Cut(contender, " ")
		j := r.job(name)
		measures := func(one *result) bool {
			return one.by == by && (shape == "" || one.shape == shape) && j.compare(one, large).ratio > 0
		}
		if r.covers(name) && !slices.ContainsFunc(j.results, measures) {
			r.missing = append(r.missing, name+" by "+strings.Replace(contender, " ", " on ", 1))
		}
	}
	for _, name := range slices.Concat(distantJobs, sqlDistantJobs) {
		if !r.covers(name) {
			continue
		}
		twins := r.job(name).twins()
		if len(twins) == 0 {
			r.missing = append(r.missing, name+" with a shape that ends in "+distant)
		}
		for _, twin := range twins {
			r.result(name, strings.TrimSuffix(twin.shape, distant), twin.by)
		}
	}
}

func (j *job) twins() []*result {
	return j.where(func(r *result) bool { return r.isBinary() && strings.HasSuffix(r.shape, distant) })
}
