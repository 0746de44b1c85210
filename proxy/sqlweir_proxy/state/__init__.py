"""What outlives a process, or is shared by several: in the state folder, or in Valkey."""
