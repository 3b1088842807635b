"""AutoscaleEnforcer: places Neon's autoscaling VMs by a ledger, approves their growth, and migrates them."""
