export function calibration(){return {parts:[],show(){}}}
