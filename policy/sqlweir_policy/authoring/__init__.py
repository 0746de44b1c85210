"""Help for the person who keeps the policy: propose one, vet it, and review a change to it."""
