"""What this party consents to: options, and offers to partners."""
