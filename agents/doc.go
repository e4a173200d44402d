// Package agents holds the agents that make software, each a [pipeline.Stage], and their standard compositions.
//
// A [Team] is a model client, a private checkout and [Settings]. Its methods are the agents:
// team.Planner() is a Stage[specs.Spec, specs.Plan]. [Team.Stages] returns those of a delivery in a
// struct whose fields can be replaced, and [Stages.Deliver] composes those:
//
//	Idea → productor → Spec → planner → Plan → coder → PR → reviewer → Review
//	                     ↑                                       │ comment
//	                     └──────────────── learner ──────────────┘
//
// [Cascade] composes deliveries from cheap to expensive. A [Studio] adds the four agents that
// find work, and [Studio.Loop] composes all nine. [Parameters] describes every setting.
//
// Each model call, tool call and run of the checks is a [pipeline.Step], and commits are
// deterministic. With a journal in the context, running a pipeline again in a fresh
// checkout therefore reaches the same state without paying for any step twice.
package agents
