package observed

// CordonAnnotation is on a Node, with the value "true", while the cordon is Slipway's own.
const CordonAnnotation = "cke.cybozu.com/reboot"
