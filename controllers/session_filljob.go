package controllers

import (
	"context"
	"fmt"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
	"github.com/sessionsandbox/sessionsandbox/internal/command"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/staging"
)

// fillJob is the work of a filling, on copies that no reconcile touches.
type fillJob struct {
	*SessionReconciler
	filling *filling
	session *v1alpha1.SessionSandbox
	class   *v1alpha1.SandboxClass
	box     *envd.Client
	// fresh is true for a sandbox that is known to be empty.
	fresh, adopted bool
	// interrupted is true if an earlier attempt may have left something half done.
	interrupted bool
}

func (j *fillJob) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{j.restore, j.stage, j.setUp} {
		if err := step(ctx); ctx.Err() != nil {
			return problem.New(v1alpha1.ReasonStaging, "starting again: %w", context.Canceled)
		} else if err != nil {
			return problem.Or(v1alpha1.ReasonSandboxUnavailable, err)
		}
	}
	return nil
}

// restore comes before staging, so that the agent's edits win over unchanged workspaceFiles.
func (j *fillJob) restore(ctx context.Context) (err error) {
	var from string
	if status := j.session.Status; status.Sandbox.Revision == "" && status.Epoch > 1 && j.session.Spec.Checkpoint != nil {
		j.filling.note(func(p *fillProgress) { p.phase = v1alpha1.ReasonRestoring })
		request := checkpoint.Request{Session: j.session, Class: j.class, Sandbox: j.box, Objects: j.objects(j.session)}
		if from, err = checkpoint.Restore(ctx, request, j.adopted); err != nil {
			return err
		}
		j.fresh = j.fresh && from == ""
	}
	j.filling.note(func(p *fillProgress) { p.phase, p.restored, p.restoredFrom = v1alpha1.ReasonStaging, true, from })
	return nil
}

func (j *fillJob) stage(ctx context.Context) error {
	report, err := j.Stager.Stage(ctx, staging.Request{
		Session: j.session, Class: j.class, Sandbox: j.box, Objects: j.objects(j.session),
		Fresh:    j.fresh,
		Verify:   !j.fresh && (j.interrupted || j.session.Status.Sandbox.Revision == ""),
		Progress: func(files v1alpha1.FilesStatus) { j.filling.note(func(p *fillProgress) { p.files = &files }) },
	})
	j.filling.note(func(p *fillProgress) { p.files, p.retry = &report.Files, report.Retry })
	return err
}

func (j *fillJob) setUp(ctx context.Context) error {
	if len(j.session.Spec.Setup) == 0 {
		if !j.interrupted {
			return nil
		}
		return command.Setup(ctx, j.box, j.class.Spec.Workspace, nil, "") // stops a step that has left the spec
	}
	j.filling.note(func(p *fillProgress) { p.phase = v1alpha1.ReasonSettingUp })
	env, err := j.env(ctx, j.session, j.class)
	if err != nil {
		return err
	}
	steps := make([]command.Step, len(j.session.Spec.Setup))
	for i, step := range j.session.Spec.Setup {
		steps[i] = command.Step{SetupStep: step, SessionEnv: j.session.Spec.Env}
		if steps[i].Env, err = j.objects(j.session).Env(ctx, env, step.Env...); err != nil {
			return fmt.Errorf("setup step %q: %w", step.Name, err)
		}
	}
	return command.Setup(ctx, j.box, j.class.Spec.Workspace, steps, j.filling.attempt)
}
