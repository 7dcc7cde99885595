"""What an audit is compared with: other rules, thresholds, groups, and a second reward."""
