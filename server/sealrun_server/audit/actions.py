"""Every action that is recorded, so that a filter can tell one that has not happened yet from a misspelling."""

_BY_SUBJECT = {
    "access": "denied",
    "admin": "recovered",
    "approval": "granted rejected",
    "assistant": "asked cleared",
    "audit": "erased",
    "client": "added authorized changed policy revoked",
    "connector": "added changed removed synced",
    "credential": "ended kept redated",
    "device": "cloned doubts_dismissed enrolled invite_withdrawn invited owner reimaged revoked tagged",
    "draft": "conflict discarded started",
    "group": "added changed deleted",
    "key": "added lost_change_found recovered revoked rotated",
    "notification": "tried",
    "oauth": "app_added app_removed connected disconnected reused",
    "passkey": "added asked removed used",
    "password": "removed set",
    "person": (
        "added changed link_made login_confirmed sign_in_failed sign_in_reset sign_in_throttled "
        "signed_in signed_out"
    ),
    "policy": "changed",
    "proposal": "accepted made refused rejected repeated",
    "retention": "runs_deleted",
    "rule": "added revoked",
    "run": (
        "cancel_requested denied fleet_ended requested rollout_stopped "
        "queued running succeeded failed timed_out cancelled rejected refused expired unknown"
    ),
    "secret": "bound removed set unbound",
    "server": "backup_started clock_set_back initialised moved_to_postgres restored resumed",
    "sso": (
        "access_changed bound check_failed linked made_restored made_suspended restored suspended unlinked"
    ),
    "token": "created expired revoked",
    "token_provider": "added changed removed",
    "tool": (
        "accepted ai_access approval archived cleared confirmer deleted disabled enabled owner "
        "pinned published renamed risk_justified saved signed_again unarchived"
    ),
}
ACTIONS = frozenset(f"{subject}.{each}" for subject, words in _BY_SUBJECT.items() for each in words.split())
