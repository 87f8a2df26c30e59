//! Drafts manifests from tool definitions.
