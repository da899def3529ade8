"""Decides which jobs `watch` tunes, and what their annotations may ask for.

`rules` holds the administrator's rules, and lays a job's annotation over the one that matches. `eligibility`
judges a live job by them: whether it can be tuned, and how large its study is.
`watch` creates trials with its own rights and not the job owner's, so two guards follow: `annotation_limits`
bounds what an annotation may change in a trial, and `namespace_limits` keeps a job that is sent to another
namespace away from the secrets and data there. Both compare manifests through `manifest_changes`, so they
judge an edit by its effect.
"""
