<?xml version="1.0" encoding="UTF-8"?>
<!-- The domain of docs/tutorial.md. -->
<root>
  <ops_config type="DefaultOPSConfigImpl">
    <domains>
      <element type="Domain">
        <domainID>Rig</domainID>
        <domainAddress>239.7.0.1</domainAddress>
        <localInterface>127.0.0.1</localInterface>
        <topics>

          <!-- Best effort, which stock OPS can read: the next sample is 10 ms away. -->
          <element type="Topic">
            <name>Wheels</name>
            <dataType>rig.Wheel</dataType>
            <port>7200</port>
          </element>

          <!-- A frame is 1,500 packets, so it needs repair to arrive whole. -->
          <element type="Topic">
            <name>Camera</name>
            <dataType>rig.Frame</dataType>
            <port>7201</port>
            <sampleMaxSize>2100000</sampleMaxSize>
            <delivery>reliable</delivery>
          </element>

          <!-- No history, so that a vehicle that starts never obeys an old order. -->
          <element type="Topic">
            <name>Commands</name>
            <dataType>rig.Command</dataType>
            <port>7202</port>
            <delivery>reliable</delivery>
          </element>

          <!-- Whoever comes late gets the last sample of each key. -->
          <element type="Topic">
            <name>State</name>
            <dataType>rig.State</dataType>
            <port>7203</port>
            <historyDepth>1</historyDepth>
          </element>

          <element type="Topic">
            <name>TripRequests</name>
            <dataType>rig.TripRequest</dataType>
            <port>7204</port>
            <delivery>reliable</delivery>
          </element>

          <element type="Topic">
            <name>TripReplies</name>
            <dataType>rig.TripReply</dataType>
            <port>7205</port>
            <delivery>reliable</delivery>
          </element>

        </topics>
      </element>
    </domains>
  </ops_config>
</root>
