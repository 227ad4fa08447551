"""One child of a Render: its policy, its marks, what counts as drift, and what to do about it."""
